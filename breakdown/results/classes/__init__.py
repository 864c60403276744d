"""The recipes for a table with three or more classes and no positive one."""
