"""Selection on evidence: which components earn their place, where, and how surely."""
