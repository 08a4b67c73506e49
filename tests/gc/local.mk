# The marker, the cycle and the C API.

# Stopping threads.

# Roots.

# The leak report.
