"""What the tests of the trainables share."""
