package message

// Token is what a verified JWT says of a request's end user.
type Token struct{}
