"""The SQLite and Redis stores, which keep the same JSON records, and the queue of busy debates."""
