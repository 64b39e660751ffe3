"""What a fit returns: its sources, filter, table and file."""
