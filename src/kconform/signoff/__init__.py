"""Sign-off: whether results uphold the claim to conform to a profile, and the certificate that says so."""
