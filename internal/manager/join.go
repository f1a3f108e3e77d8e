package manager

import "net/http"

func (p *parts) storeRoutes(admin, open *http.ServeMux) {}
