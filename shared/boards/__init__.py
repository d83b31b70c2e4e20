"""Real boards, and how their maps are carried. docs/boards.md describes both."""
