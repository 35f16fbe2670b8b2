"""What scores say: intervals, comparisons, learning curves and races."""
