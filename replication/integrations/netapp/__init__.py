"""The client for Google Cloud NetApp Volumes and Cloud Monitoring, and the types that it returns."""
