"""Find what is wrong with the inputs, and mend it or say so."""
