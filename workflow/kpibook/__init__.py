"""Weekly data KPIs for the OOI Regional Cabled Array.

Notebooks and scripts start from `kpibook.api`. This module imports nothing, so that commands
start quickly.
"""

__version__ = "0.4.0"
