//! What a review needs from the service that hosts one merge request.
