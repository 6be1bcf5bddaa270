"""What only the reference HD-PPO needs: its weights file and its adaptive β."""
