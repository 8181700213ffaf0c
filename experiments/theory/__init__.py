"""One script for each question that the theory raises. Each draws a figure and logs its runs."""
