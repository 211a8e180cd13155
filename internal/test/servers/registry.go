package servers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hamba/avro/v2"
)

// A RegistryServer stands in for Confluent's registry of schemas. Like that, it wants a subject's schema to read what the
// one before it wrote, unless it is Lenient.
type RegistryServer struct {
	*httptest.Server
	Lenient atomic.Bool

	mu       sync.Mutex
	texts    []string
	subjects map[string][]int
}

// Registry starts one that lasts until the test ends.
func Registry(t testing.TB) *RegistryServer {
	s, routes := &RegistryServer{subjects: map[string][]int{}}, http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (int, map[string]any){
		"GET /schemas/ids/{id}": s.schema, "POST /subjects/{subject}/versions": s.register,
		"/": func(*http.Request) (int, map[string]any) { return refusal(http.StatusNotFound, "HTTP 404 Not Found") },
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			status, answer := handle(r)
			w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(answer) // the client will notice
		})
	}
	s.Server = httptest.NewServer(routes)
	t.Cleanup(s.Close)
	return s
}

func refusal(status int, message any) (int, map[string]any) {
	return status, map[string]any{"error_code": status, "message": fmt.Sprint(message)}
}

func (s *RegistryServer) schema(r *http.Request) (int, map[string]any) {
	id, _ := strconv.Atoi(r.PathValue("id"))
	if id < 1 || id > len(s.texts) {
		return refusal(http.StatusNotFound, "Schema not found")
	}
	return http.StatusOK, map[string]any{"schema": s.texts[id-1]}
}

func (s *RegistryServer) register(r *http.Request) (int, map[string]any) {
	var given struct{ Schema string }
	if err := json.NewDecoder(r.Body).Decode(&given); err != nil {
		return refusal(http.StatusBadRequest, err)
	}
	next, err := avro.ParseWithCache(given.Schema, "", &avro.SchemaCache{})
	if err != nil {
		return refusal(http.StatusUnprocessableEntity, err)
	}
	id, ids := slices.Index(s.texts, given.Schema)+1, s.subjects[r.PathValue("subject")]
	if len(ids) > 0 && !slices.Contains(ids, id) && !s.Lenient.Load() {
		last, _ := avro.ParseWithCache(s.texts[ids[len(ids)-1]-1], "", &avro.SchemaCache{})
		if err := avro.NewSchemaCompatibility().Compatible(next, last); err != nil {
			return refusal(http.StatusConflict, "Schema being registered is incompatible with an earlier schema: "+err.Error())
		}
	}
	if id == 0 {
		s.texts = append(s.texts, given.Schema)
		id = len(s.texts)
	}
	if !slices.Contains(ids, id) {
		s.subjects[r.PathValue("subject")] = append(ids, id)
	}
	return http.StatusOK, map[string]any{"id": id, "schema": given.Schema}
}
