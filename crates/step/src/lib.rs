//! Runs one step's tasks on one node, as the user.
