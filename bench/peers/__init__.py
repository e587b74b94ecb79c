"""Times mixed-precision chains in castfuse and its peers, and draws the README's chart."""
