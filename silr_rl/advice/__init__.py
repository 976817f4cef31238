"""What an operator should do now: a plan for one state of a network, with every step checked."""
