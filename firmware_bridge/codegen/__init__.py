"""The C that is written for a policy, and the tools that build it."""
