"""Text, chats and other sequences, from their files to rows of token ids and back."""
