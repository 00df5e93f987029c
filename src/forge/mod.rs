//! The pull-request bot.
