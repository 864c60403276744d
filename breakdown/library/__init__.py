"""The functions of `import breakdown`: the user's model and rows in, a result out."""
