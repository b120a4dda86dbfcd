"""Training data: manifests, the decoded audio cache, and shards."""
