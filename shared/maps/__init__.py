"""Maps: from an array as a user holds it to states, in batches; and generated ones."""
