"""All the code that touches Ray: starting or joining a cluster, placing workers, and running them as actors."""
