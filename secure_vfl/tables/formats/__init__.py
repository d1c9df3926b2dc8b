"""From a file or a data frame to a `Sheet` of cells. Libraries do the decoding."""
