"""From a profile's file to text or a page."""
