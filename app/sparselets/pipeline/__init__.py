"""What all engines share: pyramid geometry, integer filters, boxes, suppression and timings."""
