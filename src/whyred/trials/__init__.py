"""Run the user's tests in isolation. Every trial goes through `executor.TrialExecutor`."""
