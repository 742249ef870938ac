"""What every registered method must do. A method is tested here by being registered."""
