"""Opening files, folders, arrays and data sets, whatever they hold."""
