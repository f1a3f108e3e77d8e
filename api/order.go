package api

// OrderHeader lets a client send writes without waiting for each answer, and have them take effect in order.
// A request's value is a name that the client has made up for the series, a slash, and the write's number in it, from 0.
// A manager that heeds the header for a caller has it in every answer to that caller. It does so for administrators.
const OrderHeader = "Muster-Order"
