"""How alike the arms' answers must be, and the measures of how alike they are."""
