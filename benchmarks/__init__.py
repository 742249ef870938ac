"""Speed beside other software, and coverage in simulation. Run from the top of the checkout."""
