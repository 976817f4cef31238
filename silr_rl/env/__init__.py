"""The environment: its rules, its one step, episodes, and the text that passes between it and a policy."""
