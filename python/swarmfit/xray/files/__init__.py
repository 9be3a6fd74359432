"""Reading and writing files. Arrays in and arrays out need none of this."""
