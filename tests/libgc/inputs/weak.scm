;; Threads, weak tables and a guardian.
(use-modules (ice-9 threads) (srfi srfi-1))

(define (symbol-length number)
  (string-length (symbol->string (string->symbol (number->string number)))))

(define (churn seed)
  (fold + 0 (map (lambda (n) (symbol-length (* 1.5 n seed))) (iota 20000))))


;; One at a time: Guile's own mark procedure can fail on a thread that is stopped as it runs.
(display (map (lambda (seed) (join-thread (call-with-new-thread (lambda () (churn seed)))))
              (iota 4 1)))

(define table (make-weak-key-hash-table))
(define guardian (make-guardian))
(define kept (filter-map (lambda (n)
                           (let ((key (list n)))
                             (hashq-set! table key (vector n))
                             (guardian (list n))
                             (and (even? n) key)))
                         (iota 10000)))
(do ((round 0 (1+ round))) ((= round 4)) (gc))
(display (list (every (lambda (key) (equal? (vector (car key)) (hashq-ref table key))) kept)
               (< (hash-fold (lambda (key value total) (1+ total)) 0 table) 5500)
               (> (let count ((total 0)) (if (guardian) (count (1+ total)) total)) 9000)))
