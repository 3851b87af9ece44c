"""Both jobs taught in lessons, through the default encoder, with no data of one's own."""
