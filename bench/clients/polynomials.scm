;; Multiplies sparse polynomials, indexes their terms, and replaces the trees of a forest.
(use-modules (ice-9 match) (srfi srfi-1))

(define (add p q)
  (cond ((null? p) q)
        ((null? q) p)
        ((< (caar p) (caar q)) (cons (car p) (add (cdr p) q)))
        ((> (caar p) (caar q)) (cons (car q) (add p (cdr q))))
        (else (acons (caar p) (modulo (+ (cdar p) (cdar q)) 10007) (add (cdr p) (cdr q))))))

(define (multiply p q)
  (fold (match-lambda*
         (((power . factor) sum)
          (add sum (map (lambda (term) (cons (+ power (car term)) (* factor (cdr term)))) q))))
        '() p))

(define (tree depth)
  (if (zero? depth) (list 1.5) (vector (tree (1- depth)) (tree (1- depth)))))

(define (weight node)
  (if (pair? node) (car node) (+ (weight (vector-ref node 0)) (weight (vector-ref node 1)))))

(define forest (list->vector (map (lambda (index) (tree 12)) (iota 64))))
(define index (make-hash-table))
(define base (map (lambda (power) (cons (* power power) (1+ power))) (iota 40)))

(do ((round 0 (1+ round))) ((= round 60))
  (let ((product (multiply base (multiply base (multiply base base)))))
    (for-each (match-lambda
               ((power . factor)
                (hash-set! index (number->string (+ power (* 1000 round)) 36) (list factor round))))
              product)
    (for-each (lambda (step) (vector-set! forest (modulo (+ step (* 7 round)) 64) (tree 12)))
              (iota 16))
    (when (zero? (modulo round 20))
      (format #t "~a ~a ~a~%" (length product) (hash-count (const #t) index)
              (weight (vector-ref forest 0))))))
