"""Before a deploy: whether an app would fit, and how much room the cluster has and lacks."""
