"""Where a person's set-points come from: keys, a gamepad or lines of text. None of them ever waits."""
