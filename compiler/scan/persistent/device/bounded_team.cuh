// A team whose batch comes with the call. `AtBound` is the team for the largest batch: groups keep
// their rows, and a smaller batch launches fewer of them.
template <class AtBound>
class BoundedTeam : public AtBound {
 public:
  LMC_INLINE BoundedTeam(i64* fault, int timeout_code, i64* arrivals, int batch)
      : AtBound(fault, timeout_code, arrivals), batch_(batch) {}

  LMC_INLINE int row(int i) const { return min(wanted_row(i), batch_ - 1); }

  template <int width, int share>
  LMC_INLINE bool owns(int i) const {
    return this->template owns_unit<width, share>(i) && wanted_row(i) < batch_;
  }

 private:
  LMC_INLINE int wanted_row(int i) const {
    return this->group * AtBound::kRows + AtBound::local_row(i);
  }

  const int batch_;
};
