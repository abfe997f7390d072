"""`drainproof plan`: waves are drafted on a model of the fleet's room, and then rehearsed on the twin."""
