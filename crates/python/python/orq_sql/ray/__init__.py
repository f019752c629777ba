"""This package serves one party on the workers of its own Ray cluster. It needs the `ray` extra on every node.

    python -m orq_sql.ray --home DIR --workers N [--address RAY] [OPTIONS of party]

Ray places the workers, restarts them, and carries sealed blocks between them. Keys, plans and results go over the
party's own TLS, and never through Ray.
"""
