"""Checking Terraform plans against replications, and the Terraform changes that a failover requires."""
