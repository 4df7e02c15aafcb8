"""The measurements behind the chapters, other than training an online learner."""
