package protocol

// App is one App, as the steward needs it.
type App struct {
	Name string `json:"name"`
}

// AppReport is one App as the steward finds it.
type AppReport struct {
	Name string `json:"name"`
}
