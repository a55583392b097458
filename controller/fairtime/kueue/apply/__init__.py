"""From the policy's Plan to writes."""
