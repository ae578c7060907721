"""Land-use classification that flags what it has never seen."""
