// A team whose batch comes with the call. `AtBound` is the team for the largest batch: groups keep
// their rows, and a smaller batch launches fewer of them.
template <class AtBound>
class BoundedTeam : public AtBound {
 public:
  LMC_INLINE BoundedTeam(i64* fault, int timeout_code, i64* arrivals, int batch)
      : AtBound(fault, timeout_code, arrivals), batch_(batch) {}

  LMC_INLINE int row(int i) const { return in_batch(AtBound::local_row(i)); }
  LMC_INLINE int in_batch(int local) const { return min(wanted_row(local), batch_ - 1); }

  template <int width, int share>
  LMC_INLINE bool owns(int i) const {
    return this->template owns_unit<width, share>(i) && wanted_row(AtBound::local_row(i)) < batch_;
  }

 private:
  LMC_INLINE int wanted_row(int local) const { return this->group * AtBound::kRows + local; }

  const int batch_;
};
