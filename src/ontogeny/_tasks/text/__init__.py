"""From texts, chats and token files to the rows that a language model is scored on."""
