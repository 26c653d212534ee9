"""What workers and beat do by themselves: call providers, push events, sweep and prune."""
