"""The autotuner, which finds the fastest config for each key and stores it in a tuning file."""
